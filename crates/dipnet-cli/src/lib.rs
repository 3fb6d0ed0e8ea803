//! The dipnet command.
