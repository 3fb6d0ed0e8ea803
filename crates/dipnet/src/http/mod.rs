//! One attempt at a request: connect, redirect, cookies, decode, and classify the fault.
