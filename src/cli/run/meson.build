run_sources = []
