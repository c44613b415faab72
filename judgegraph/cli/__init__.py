"""The command line. Modules here import LangChain only once a command needs it."""
