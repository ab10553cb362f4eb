# Schemathesis, which makes requests from the OpenAPI file. Installed with uv if it is missing.

start() {
    python_install schemathesis schemathesis==4.32.5
    export TRANSSHIP_TEST_SCHEMATHESIS=$installs/schemathesis/bin/schemathesis
}
