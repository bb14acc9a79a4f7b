"""One function per use case. Every interface only translates to these."""
