"""What `import LungCADLib as lungcad` offers. It writes nothing until asked."""
