# Two Singer targets, singer-check-tap and Meltano, with a throwaway PostgreSQL. Installed with uv if they are missing.

start() {
    python_install target-jsonl target-jsonl==0.1.4
    python_install target-postgres meltanolabs-target-postgres==0.8.1
    python_install singer-tools singer-tools==0.4.1
    python_install meltano meltano==4.4.1
    export TRANSSHIP_TEST_INSTALLS=$installs
    # This defines `start` anew, and `stop`.
    source scripts/servers/postgres.sh
    start
}
