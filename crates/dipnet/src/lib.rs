//! An asynchronous crawler and bulk downloader that paces itself and loses nothing.
