"""How to install what pip cannot."""

GET_COMPILER = (
    "`apt install gcc libc6-dev` (Debian, Ubuntu), `dnf install gcc` (Fedora, RHEL) "
    "or `conda install -c conda-forge c-compiler`"
)
GET_BABELTRACE = (
    "`apt install libbabeltrace2-dev` (Debian, Ubuntu) or `dnf install libbabeltrace2-devel` (Fedora, RHEL); "
    "under conda, do the same and set CC=/usr/bin/cc"
)
