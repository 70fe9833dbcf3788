"""QuickDraw strokes as images, and the SketchTransfer dataset."""

from sketch_builder.dataset import Settings as Settings
from sketch_builder.dataset import select as select
from sketch_builder.drawings import Drawings as Drawings
from sketch_builder.formats import read as read
from sketch_builder.rendering import render as render
from sketch_builder.restyling import restyle as restyle
