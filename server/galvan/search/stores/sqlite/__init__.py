"""Collections as SQLite files in a data folder, with FAISS indexes in memory."""
