"""The full-screen app that `bide` opens on a terminal."""
