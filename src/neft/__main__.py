from neft.cli import main

main()
