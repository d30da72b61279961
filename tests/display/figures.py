"""Reading back what a figure shows."""

import numpy as np

import mmapmatrix as mm


def saved(folder, *columns):
    path = folder / f"{len(list(folder.iterdir()))}.npy"
    np.save(path, np.column_stack(columns))
    return mm.open(path)


def density(figure):
    return figure.axes[0].images[0].get_array().filled(0)


def band(figure, panel=0):
    """The places, the lows and the highs."""
    top, bottom = figure.axes[panel].lines[:2]
    return top.get_xdata(), bottom.get_ydata(), top.get_ydata()


def title(figure):
    return figure.axes[0].get_title("left")


def notes(figure):
    return [text.get_text() for axes in figure.axes for text in axes.texts]


def legend(owner):
    """The entries of a figure's legend, which is that of the hue, or of the legend of some axes."""
    own = owner.legends[0] if hasattr(owner, "legends") else owner.get_legend()
    return [text.get_text() for text in own.get_texts()] if own else []


def means(figure, panel=0):
    """The places and the heights of each curve of means, without the breaks in it."""
    curves = (line.get_xydata() for line in figure.axes[panel].lines if line.get_zorder() == 3)
    return [curve[~np.isnan(curve[:, 0])].T for curve in curves]


def steps(axes):
    """The counts of a histogram, with a row for each colour, and its edges."""
    drawn = [patch.get_data() for patch in axes.patches if hasattr(patch, "get_data")]
    return np.array([each.values for each in drawn]), drawn[0].edges


def tick_texts(axis):
    axis.figure.canvas.draw()
    return [label.get_text() for label in axis.get_ticklabels()]
