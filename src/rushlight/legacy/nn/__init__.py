"""Lua Torch's layers, whose backward pass is called by hand. Dimensions and classes count from 0."""

from rushlight.legacy.nn.adapter import Adapter
from rushlight.legacy.nn.containers import *
from rushlight.legacy.nn.criteria import *
from rushlight.legacy.nn.functions import *
from rushlight.legacy.nn.layers import *
from rushlight.legacy.nn.module import Module
