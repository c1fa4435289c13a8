"""The `burnwarden` command, with a pod's credentials at the paths in POD_TOKEN_FILE and POD_CA_FILE.

A test cannot write to /var/run/secrets, where the client looks for them.
"""

import os

from kubernetes.aio.config import incluster_config

from burnwarden.cli.main import main

incluster_config.SERVICE_TOKEN_FILENAME = os.environ["POD_TOKEN_FILE"]
incluster_config.SERVICE_CERT_FILENAME = os.environ["POD_CA_FILE"]
main()
