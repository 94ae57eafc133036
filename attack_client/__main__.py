from attack_client.cli import main

main()
