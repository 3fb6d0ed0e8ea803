//! Whose turn it is: a queue, a window, a pace and robots.txt for each host.
