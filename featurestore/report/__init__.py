"""The pages: served live by `fs serve`, and written as one offline file by `fs report`.

A page is a frame with panels in it. Each panel is a piece of HTML that can be made on its own, so
that the slow ones hold up no others. `panels.py` lists them.
"""
