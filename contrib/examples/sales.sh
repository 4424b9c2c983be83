#!/bin/sh
# Sums the sales of each city in a CSV of order,city,amount. It knows nothing of the cache:
#
#     sekali run -v -- ./sales.sh orders.csv
set -eu

totals=$(awk -F, '
    NR > 1 { total[$2] += $3 }
    END { for (city in total) printf "%-10s %12.2f\n", city, total[city] }
' "${1:?usage: sales.sh ORDERS.csv}")
printf '%s\n' "$totals" | sort
