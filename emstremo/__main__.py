from emstremo.cli import main

main()
