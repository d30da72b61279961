"""Reading an error's advice as a user would."""

import re


def advised_options(error):
    """The keyword arguments of each alternative."""
    calls = re.findall(r", pass (\w+=.*?)(?=; [a-z][^;=]*, pass |$)", str(error))
    return [eval(f"dict({call})") for call in calls]
