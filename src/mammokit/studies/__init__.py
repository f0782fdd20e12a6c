"""One package per study, with `run(request, folder)`. The modules beside them are shared."""
