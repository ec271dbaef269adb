"""Every chart, and the page that holds them. Pages are single files that open offline."""
