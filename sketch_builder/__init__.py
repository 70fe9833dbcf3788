"""Strokes as images, sketches in one look, and the SketchTransfer dataset."""

from sketch_builder.dataset import Settings as Settings
from sketch_builder.dataset import select as select
from sketch_builder.drawings import Drawings as Drawings
from sketch_builder.formats import read as read
from sketch_builder.own import holds_strokes as holds_strokes
from sketch_builder.rendering import render as render
from sketch_builder.restyling import restyle as restyle
from sketch_builder.vectors import to_svg as to_svg
