"""What Google's ``Yaml_Template`` runs. The emulator runs this file as it does any ``Pipeline``."""

from apache_beam.yaml import main

if __name__ == "__main__":
    main.run()
