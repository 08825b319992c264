"""The Gradio app: one module for each tab, the API, and what a public host needs."""
