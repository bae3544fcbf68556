"""Data sets of images. Items are (Pillow image, target) unless a transform changes them."""

from rushlight.vision.datasets import utils
from rushlight.vision.datasets.cifar import CIFAR10, CIFAR100
from rushlight.vision.datasets.coco import CocoCaptions, CocoDetection
from rushlight.vision.datasets.fakedata import FakeData
from rushlight.vision.datasets.folder import DatasetFolder, ImageFolder
from rushlight.vision.datasets.lsun import LSUN, LSUNClass
from rushlight.vision.datasets.mnist import EMNIST, KMNIST, MNIST, FashionMNIST
from rushlight.vision.datasets.phototour import PhotoTour
from rushlight.vision.datasets.stl10 import STL10
from rushlight.vision.datasets.svhn import SVHN
from rushlight.vision.datasets.vision import VisionDataset
