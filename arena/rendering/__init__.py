"""Rendering of replays to pixels and videos. An image depends only on the replay and the time, so playback can seek."""

import os

os.environ.setdefault("PYGAME_HIDE_SUPPORT_PROMPT", "1")  # pygame's banner would corrupt the output of --json

import pygame

from maps import InputError

if not getattr(pygame, "IS_CE", False):
    raise InputError("plain pygame has replaced pygame-ce; run: pip uninstall pygame && pip install --force pygame-ce")
