# PostgreSQL, MinIO, uv and two versions of Python, for real Singer taps.
# The taps' packages go into a cache of uv's, from which the tests install them offline.

source scripts/servers/postgres.sh
eval "start_postgres() $(declare -f start | tail -n +2)"
source scripts/servers/minio.sh
eval "start_minio() $(declare -f start | tail -n +2)"

# Links an interpreter into $scratch/bin, and caches a package for it: cache_tap VERSION PACKAGE
cache_tap() {
    local home=$installs/python-$1 marker=$UV_CACHE_DIR/has-$1-$2
    [[ -x $home/bin/python ]] || micromamba create -y -q -p "$home" -c conda-forge "python=$1"
    ln -s "$home/bin/python" "$scratch/bin/python$1"
    [[ -f $marker ]] && return
    uv venv -q --python "$home/bin/python" "$scratch/$1"
    uv pip install -q --python "$scratch/$1" "$2"
    touch "$marker"
}

start() {
    uv_install
    mkdir "$scratch/bin"
    ln -s "$(command -v uv)" "$scratch/bin/uv"
    export UV_CACHE_DIR=$installs/tap-packages TRANSSHIP_TEST_TOOLS=$scratch/bin
    cache_tap 3.12 meltanolabs-tap-postgres==0.10.0
    cache_tap 3.9 pipelinewise-tap-postgres==2.1.0
    start_postgres
    start_minio
}
