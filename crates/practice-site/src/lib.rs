//! A loopback web site to practise dipnet on.
