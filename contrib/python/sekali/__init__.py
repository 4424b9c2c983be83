"""A cache that the processes of one Linux host share, with no server.

    cache = sekali.Cache()

    @cache.memoize()
    def sales_by_city(orders: Path) -> DataFrame: ...
"""

from ._cache import Cache, Status
from ._memoize import Explanation
from ._native import VERSION, CacheWarning, Memoized
from ._policy import FOREVER

__all__ = ["FOREVER", "Cache", "CacheWarning", "Explanation", "Memoized", "Status"]
__version__ = VERSION
