#!/bin/sh
# Sums the sales of each city in orders.csv, whose columns are order,city,amount. It opens that file
# by itself, and knows nothing of the cache:
#
#     sekali run -v -- ./sales.sh
set -eu

totals=$(awk -F, '
    NR > 1 { total[$2] += $3 }
    END { for (city in total) printf "%-10s %12.2f\n", city, total[city] }
' orders.csv)
printf '%s\n' "$totals" | sort
