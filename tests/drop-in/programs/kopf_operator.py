"""A kopf operator that copies each widget's value to its status, and prints each event."""

import kopf

WIDGETS = "widgets.kopf.test"


@kopf.on.login()
def login(**arguments):
    # By default, kopf would prefer the ServiceAccount of a pod that runs these tests.
    return kopf.login_with_kubeconfig(**arguments)


@kopf.on.startup()
def configure(settings, **_):
    # The operator has rights to widgets alone.
    settings.posting.enabled = False
    settings.scanning.disabled = True


@kopf.on.event(WIDGETS)
async def report(event, name, labels, **_):
    print(name, "gone" if event["type"] == "DELETED" else labels["value"], flush=True)


@kopf.on.create(WIDGETS)
@kopf.on.update(WIDGETS)
async def copy(labels, patch, **_):
    patch.status["seen"] = labels["value"]


@kopf.on.delete(WIDGETS)
async def release(**_):
    """Having this handler makes kopf hold a finalizer."""
