@echo off
rem For Windows, which has no make: .\make demo, and .\make test.
setlocal
cd /d "%~dp0"
set BIN=.venv\Scripts
if not "%~1"=="demo" if not "%~1"=="test" (echo Use .\make demo or .\make test. & exit /b 2)

set PYTHON=python
where /q py && set PYTHON=py
%PYTHON% scripts\set_up.py || exit /b

if "%~1"=="demo" (%BIN%\skinfold demo & exit /b)
%BIN%\ruff check . && %BIN%\ruff format --check . && %BIN%\mypy && %BIN%\lint-imports || exit /b
%BIN%\pytest --numprocesses 2 --dist loadfile --no-loadscope-reorder
