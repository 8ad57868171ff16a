from csam_monai.reports.view import View

VIEW = View()
