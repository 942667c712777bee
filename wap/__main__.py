from wap.cli import main

main()
