from browsing import chromium, open_page  # noqa: F401
