from csam_monai.cli import main

main()
