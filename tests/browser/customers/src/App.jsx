import {
  Alert,
  AppBar,
  Button,
  Container,
  Menu,
  MenuItem,
  Snackbar,
  Stack,
  TextField,
  Toolbar,
  Typography,
} from "@mui/material";
import { useEffect, useState } from "react";
import { api } from "./api.js";
import Customers from "./Customers.jsx";
import Settings from "./Settings.jsx";

function Login({ onLogin }) {
  const [error, setError] = useState();
  function submit(event) {
    event.preventDefault();
    api("login", Object.fromEntries(new FormData(event.target))).then(onLogin, setError);
  }
  return (
    <Stack component="form" spacing={2} sx={{ p: 2 }} onSubmit={submit}>
      {error && <Alert severity="error">{error.message}</Alert>}
      <TextField name="user" label="User" required />
      <TextField name="password" label="Password" type="password" required />
      <Button type="submit">Log in</Button>
    </Stack>
  );
}

export default function App() {
  const [me, setMe] = useState();
  const [anchor, setAnchor] = useState(null);
  const [notice, setNotice] = useState("");
  useEffect(() => void api("me").then(setMe), []);
  if (!me) return null;
  if (!me.user) return <Login onLogin={setMe} />;
  const Page = location.pathname === "/settings" ? Settings : Customers;
  return (
    <>
      <AppBar position="sticky">
        <Toolbar>
          <Typography sx={{ flexGrow: 1 }}>Logged in as {me.user}</Typography>
          <Button color="inherit" aria-haspopup="menu" onClick={({ currentTarget }) => setAnchor(currentTarget)}>
            Account
          </Button>
          <Menu anchorEl={anchor} open={Boolean(anchor)} onClose={() => setAnchor(null)}>
            <MenuItem component="a" href="/">
              Customers
            </MenuItem>
            <MenuItem component="a" href="/settings">
              Settings
            </MenuItem>
          </Menu>
        </Toolbar>
      </AppBar>
      <Container sx={{ py: 2 }}>
        <Page notify={setNotice} />
      </Container>
      <Snackbar open={Boolean(notice)} message={notice} autoHideDuration={6000} onClose={() => setNotice("")} />
    </>
  );
}
