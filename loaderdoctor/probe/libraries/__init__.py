"""What the probe knows of each library. A new training framework is one file here, and one entry below."""

from .framework import Framework
from .hugging_face import Accelerate, Trainer
from .lightning import Lightning
from .ray_train import RayTrain


class Ignite(Framework):
    packages = ("ignite",)


FRAMEWORKS = (Lightning(), Trainer(), Accelerate(), RayTrain(), Ignite())
