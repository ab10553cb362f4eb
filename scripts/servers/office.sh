# No server: LibreOffice and openpyxl, which edit the mapping workbook as people do. Installed if they are missing.

start() {
    command -v soffice >/dev/null || apt_install libreoffice-calc-nogui
    python_install office openpyxl
    export PATH=$installs/office/bin:$PATH
}
