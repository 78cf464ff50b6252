"""Turns files of documents into files of vectors, on this machine or on a Ray cluster."""

from galvan.indexing.embedding.job import Stage, Summary, embed_files
from galvan.indexing.embedding.outputs import Output
from galvan.indexing.embedding.runners import OnRay, OnThisMachine, Runner

__all__ = ["OnRay", "OnThisMachine", "Output", "Runner", "Stage", "Summary", "embed_files"]
