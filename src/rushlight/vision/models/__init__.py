"""Image classifiers with torchvision's parameter names, so that its checkpoints load."""

from rushlight.vision.models.alexnet import *
from rushlight.vision.models.densenet import *
from rushlight.vision.models.inception import *
from rushlight.vision.models.mobilenetv2 import *
from rushlight.vision.models.mobilenetv3 import *
from rushlight.vision.models.resnet import *
from rushlight.vision.models.squeezenet import *
from rushlight.vision.models.vgg import *
from rushlight.vision.models.vision_transformer import *
from rushlight.vision.models.zoo import *
