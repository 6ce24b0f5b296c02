@echo off
rem Runs the agent that install-agent.ps1 put in this folder, with its home and its environment variables.
setlocal DisableDelayedExpansion
set "GPUAGENT_HOME=%~dp0home"
for /f "usebackq delims=" %%s in ("%~dp0environment.txt") do set "%%s"
"%~dp0venv\Scripts\gpuagent.exe" %*
exit /b %errorlevel%
