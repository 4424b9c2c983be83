"""The back end under Django itself, held against its own local-memory back end."""

import asyncio
import datetime
import random
import threading
import time

import django
import pytest
from django.conf import settings
from django.core.cache import caches
from django.http import HttpResponse
from django.test import Client, override_settings
from django.urls import path
from django.utils import formats, functional, timezone, translation

BACKEND = "sekali.django.SekaliCache"
settings.configure(
    ROOT_URLCONF=__name__,
    SECRET_KEY="test",
    ALLOWED_HOSTS=["testserver"],
    SESSION_ENGINE="django.contrib.sessions.backends.cache",
    MIDDLEWARE=["django.middleware.cache.UpdateCacheMiddleware",
                "django.contrib.sessions.middleware.SessionMiddleware",
                "django.middleware.cache.FetchFromCacheMiddleware"],
)
django.setup()
views = []


def page(request):
    views.append(request.path)
    return HttpResponse(f"view {len(views)}")


def basket(request):
    request.session["items"] = request.session.get("items", 0) + 1
    return HttpResponse(str(request.session["items"]))


urlpatterns = [path("page", page), path("basket", basket)]


@pytest.fixture
def backend(store):
    with override_settings(CACHES={
        "default": {"BACKEND": BACKEND, "LOCATION": str(store), "OPTIONS": {"max_size": "16M"}},
        "other": {"BACKEND": BACKEND, "LOCATION": str(store), "KEY_PREFIX": "other"},
        "model": {"BACKEND": "django.core.cache.backends.locmem.LocMemCache",
                  "LOCATION": str(store)},
    }):
        yield caches["default"]


def outcome(cache, method, arguments):
    try:
        result = getattr(cache, method)(*arguments)
    except ValueError:
        return ValueError
    return None if method in ("set", "clear") else repr(result)


@pytest.mark.filterwarnings("ignore::django.core.cache.CacheKeyWarning")
@pytest.mark.parametrize("seed", range(3))
def test_it_answers_as_the_local_memory_back_end_does(backend, seed):
    dice, model = random.Random(seed), caches["model"]
    for step in range(3000):
        counter, thing = dice.choice(["a", "b", 7]), dice.choice(["caf\u00e9 au lait", "x" * 300])
        key, value = dice.choice([
            (counter, dice.randrange(-5, 5)),
            (thing, dice.choice([None, "", b"12", 1.5, True, 2**70, {"a": [1]}])),
        ])
        timeout, version = dice.choice([None, 0, -1, 3600, 3600.5]), dice.choice([None, 2])
        method, *arguments = dice.choice([
            ("set", key, value, timeout, version), ("set", key, value),
            ("add", key, value, timeout, version), ("get", key, "default", version),
            ("get_or_set", key, value, timeout, version), ("touch", key, timeout, version),
            ("has_key", key, version), ("incr", counter, 3, version), ("decr", counter),
            ("get_many", [counter, thing], version), ("set_many", {key: value}, timeout),
            ("delete_many", [key]), ("incr_version", key), ("delete", key, version),
        ] + [("clear",)] * (step % 50 == 0))
        model.get(key, version=version)  # or its delete() would find what has expired
        assert outcome(backend, method, arguments) == outcome(model, method, arguments), (
            step, method, arguments)


def test_clear_spares_another_prefix(backend):
    for cache in backend, caches["other"]:
        cache.set("k", 1)
    backend.clear()
    assert (backend.get("k"), caches["other"].get("k")) == (None, 1)


def test_get_or_set_computes_once(backend):
    computed = []

    def compute():
        computed.append(None)
        time.sleep(0.2)
        return "value"

    threads = [threading.Thread(target=lambda: caches["default"].get_or_set("k", compute))
               for _ in range(8)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert len(computed) == 1 and backend.get("k") == "value"


def test_an_increment_from_a_coroutine(backend):
    backend.set("n", 1)
    assert asyncio.run(backend.aincr("n", 2)) == 3


def test_the_middleware_serves_a_page_until_it_is_cleared(backend):
    first = Client().get("/page").content
    assert Client().get("/page").content == first
    backend.clear()
    assert Client().get("/page").content != first


def test_an_ignored_lazy_object_is_not_loaded(cache):
    memoized = cache.memoize(ignore="user")(lambda user: open("out", "w").close())
    user = functional.SimpleLazyObject(lambda: 1 / 0)
    memoized(user)
    assert memoized.explain(user)


def test_sessions(backend):
    visitor = Client()
    assert [visitor.post("/basket").content for _ in range(2)] == [b"1", b"2"]
    assert Client().post("/basket").content == b"1"


def test_a_query_inside_a_transaction_is_not_memoized(project):
    project.script("""
        import django, warnings
        from django.conf import settings
        from django.db import connection, transaction
        settings.configure(DATABASES={"default": {
            "ENGINE": "django.db.backends.sqlite3", "NAME": "shop.db"}})
        django.setup()
        warnings.showwarning = lambda message, *_: print("transaction" in str(message))
        warnings.simplefilter("always", sekali.CacheWarning)

        @cache.memoize(ignore="connection")
        def count():
            return connection.cursor().execute("select count(*) from t").fetchone()[0]

        connection.cursor().execute("create table t (a)")
        with transaction.atomic():
            for _ in range(2):
                connection.cursor().execute("insert into t values (1)")
                print(count())
            transaction.set_rollback(True)
        print(count(), count.explain())
        with transaction.atomic():
            connection.cursor().execute("insert into t values (1)")
            print(count())
    """)
    assert project.run() == ["True", "1", "2", "0", "HIT", "1"]


@pytest.mark.parametrize("other", [
    lambda: translation.override("de"),
    lambda: timezone.override(datetime.timezone(datetime.timedelta(hours=9))),
    lambda: override_settings(USE_THOUSAND_SEPARATOR=True),
])
def test_the_active_language_zone_and_settings(cache, other):
    @cache.memoize
    def label():
        moment = datetime.datetime(2020, 3, 1, tzinfo=datetime.timezone.utc)
        return formats.localize(1234.5, use_l10n=True), timezone.localtime(moment).hour

    usual = label()
    with other():
        assert label() == label.__wrapped__() != usual and label.explain()
    assert label.explain() and label() == usual


@pytest.mark.parametrize("timeout", [None, 3600])
def test_get_or_set_keeps_what_was_computed_from_a_counter(backend, timeout):
    backend.set("n", 0, None)
    assert [backend.get_or_set("k", lambda: backend.incr("n"), timeout) for _ in "ab"] == [1, 1]
    assert (backend.get("k"), backend.get_many(["k"]), "k" in backend) == (1, {"k": 1}, True)
