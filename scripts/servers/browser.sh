# No server: headless Chromium, and Playwright to drive it through the console. Installed if they are missing.

start() {
    command -v chromium >/dev/null || apt_install chromium fonts-inter
    python_install browser playwright pytest
    export TRANSSHIP_TEST_BROWSER=$installs/browser
}
