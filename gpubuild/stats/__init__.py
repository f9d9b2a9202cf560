"""Driver statistics: what each shader costs on a GPU generation."""
