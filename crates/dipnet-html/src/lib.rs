//! HTML and XML trees with CSS and XPath selection, for dipnet.
