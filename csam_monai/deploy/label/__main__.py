"""MONAI Label's command line, closed to other web pages."""

from importlib import import_module

from csam_monai.startup import tune_our_process

if __name__ == "__main__":
    tune_our_process()  # before MONAI is imported
    settings = import_module("monailabel.config").settings
    # With no origin listed, any page that the user has open may read the scans. Label's other parts crash on
    # this setting, so it lasts only while the web application is built.
    settings.MONAI_LABEL_CORS_ORIGINS = ["http://127.0.0.1"]
    import_module("monailabel.app")
    settings.MONAI_LABEL_CORS_ORIGINS = []
    import_module("monailabel.main").Main().run()
