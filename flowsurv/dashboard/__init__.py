"""The Streamlit pages and what they draw."""
