from skinfold.cli import main

main()
