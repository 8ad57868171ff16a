"""MONAI Label's command line, closed to other web pages."""

from monailabel.config import settings
from monailabel.main import Main

if __name__ == "__main__":
    # With no origin listed, any page that the user has open may read the scans. Label cannot start with this
    # setting in its environment.
    settings.MONAI_LABEL_CORS_ORIGINS = ["http://127.0.0.1"]
    Main().run()
