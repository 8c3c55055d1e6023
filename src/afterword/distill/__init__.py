"""Has the person's own model take notes from finished sessions."""
