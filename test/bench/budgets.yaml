# The most that Headway may ask of the API server for each release, by step of
# the benchmark. These counts do not depend on the machine, so a test holds a
# small fleet to them.
"install: install": {requests: 22, readKiB: 150}
"install: upgrade": {requests: 22, readKiB: 150}
"install: requested recheck": {requests: 2, readKiB: 20}
"periodic: 4 intervals": {requests: 0, readKiB: 1}
